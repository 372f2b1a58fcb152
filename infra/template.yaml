AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Myelin, a serverless agent-session API.

Parameters:
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
    Description: What the functions were compiled for. The sandbox is always arm64.
  Sandbox:
    Type: String
    Default: microvm
    AllowedValues: [microvm, "off"]
    Description: With off, the agent has no shell or file tools. Use it where Lambda MicroVMs are not offered.
  SandboxMemory:
    Type: Number
    Default: 512
    AllowedValues: [512, 1024, 2048, 4096, 8192]
    Description: The billed baseline of a MicroVM in MiB. It can burst to four times this.
  SandboxIdleMinutes:
    Type: Number
    Default: 2
    MinValue: 1
    MaxValue: 420
    Description: How long a MicroVM runs with no request before it is suspended.
  SandboxSuspendedMinutes:
    Type: Number
    Default: 5
    MinValue: 1
    MaxValue: 420
    Description: How long it then keeps its processes and /tmp. It counts against the account's memory quota meanwhile.
  SandboxImageUri:
    Type: String
    Default: s3://unset/unset.zip
    AllowedPattern: s3://(unset/unset.zip|[^/]+/sandbox/.+)
    Description: The zip of infra/guest that the image is built from, under a bucket's sandbox/. The deploy script uploads it.
  SandboxPackages:
    Type: String
    Default: ""
    MaxLength: 2000
    Description: What the model is told is installed. The deploy script reads it from the package lists.
  SandboxBaseVersion:
    Type: String
    Default: "1"
    Description: The version of Lambda's al2023-1 base image. The deploy script picks the newest.
  SandboxZoneIds:
    Type: CommaDelimitedList
    Default: use1-az2,use1-az4
    Description: Two availability zone ids that offer MicroVMs. The deploy script picks them for the region.
  WorkerMemory:
    Type: Number
    Default: 512
    MinValue: 256
    MaxValue: 10240
    Description: MB for the two functions that run turns. A function's CPU grows with its memory, to one core at 1,769.
  SessionsMemory:
    Type: Number
    Default: 256
    MinValue: 256
    MaxValue: 10240
    Description: MB for the functions that take messages.
  ApiMemory:
    Type: Number
    Default: 256
    MinValue: 256
    MaxValue: 10240
    Description: MB for the rest of /v1, and for the Jobs API.
  StreamMemory:
    Type: Number
    Default: 128
    MinValue: 128
    MaxValue: 10240
    Description: MB for each open event stream.
  BackgroundMemory:
    Type: Number
    Default: 128
    MinValue: 128
    MaxValue: 10240
    Description: MB for watchdogs, webhooks, traces and the sweeper.
  WorkerConcurrency:
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
    Description: Queued turns executing at once. The deploy script sizes it from the account's quota.
  TakeoverConcurrency:
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
    Description: Further workers, for turns whose own was lost. The deploy script sizes it too.
  WatchdogConcurrency:
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
    Description: Batches of watchdogs being checked at once. The deploy script sizes it too.
  WebhookConcurrency:
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
    Description: Batches of webhooks being delivered at once. The deploy script sizes it too.
  StreamConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: Concurrency reserved for, and so the cap on, open event streams. 0 reserves none, as a small quota demands.
  JobsConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: The same for the Jobs API, whose agent_chat on the Function URL also holds a function open.
  LiveConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: The same for requests that run the turn that they stream. With 0 they queue it and follow its log.
  RequestsPerSecond:
    Type: Number
    Default: 200
    MinValue: 1
    Description: The gateway's steady limit for each route, all clients together.
  RequestBurst:
    Type: Number
    Default: 400
    MinValue: 1
    Description: The gateway's burst limit for each route.
  JobsUrl:
    Type: String
    Default: "on"
    AllowedValues: ["on", "off"]
    Description: A Function URL for the Jobs API, for clients that accept no path. The gateway's limits do not cover it.
  DomainName:
    Type: String
    Default: ""
    Description: A custom domain for the API, such as agents.example.com.
  CertificateArn:
    Type: String
    Default: ""
    Description: An ACM certificate for DomainName, in this region.
  HostedZoneId:
    Type: String
    Default: ""
    Description: The Route 53 zone that gets DomainName's record. Leave it empty to point DNS at the DomainTarget output yourself.
  WorkerSubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Private subnets for the functions that run turns, to reach private MCP servers, model gateways and allowed hosts. They need a NAT gateway.
  WorkerSecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Their security groups in WorkerSubnetIds. Sandboxes' traffic to allowed hosts leaves through these too.
  KeyRotation:
    Type: String
    Default: "off"
    AllowedValues: ["on", "off"]
    Description: Yearly rotation of the KMS key. Each of the first two rotations adds $1 a month.
  LogLevel:
    Type: String
    Default: info
    AllowedValues: [error, warn, info, debug]
    Description: How much the functions log.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1827, 3653]
    Description: How long logs are kept.
  AlarmEmail:
    Type: String
    Default: ""
    Description: An address to subscribe to the alarm topic.
  Dashboard:
    Type: String
    Default: "off"
    AllowedValues: ["on", "off"]
    Description: A CloudWatch dashboard, at $3 a month.

Rules:
  DomainHasCertificate:
    RuleCondition: !Not [!Equals [!Ref DomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref CertificateArn, ""]]
        AssertDescription: DomainName needs CertificateArn.
  SandboxHasImage:
    RuleCondition: !Equals [!Ref Sandbox, microvm]
    Assertions:
      - Assert: !Not [!Equals [!Ref SandboxImageUri, s3://unset/unset.zip]]
        AssertDescription: The sandbox needs SandboxImageUri. Deploy with `make deploy`, or set Sandbox=off.

Conditions:
  HasSandbox: !Equals [!Ref Sandbox, microvm]
  CapsStreams: !Not [!Equals [!Ref StreamConcurrency, "0"]]
  CapsJobs: !Not [!Equals [!Ref JobsConcurrency, "0"]]
  CapsLive: !Not [!Equals [!Ref LiveConcurrency, "0"]]
  HasJobsUrl: !Equals [!Ref JobsUrl, "on"]
  HasDomain: !Not [!Equals [!Ref DomainName, ""]]
  HasDomainRecord: !And [!Condition HasDomain, !Not [!Equals [!Ref HostedZoneId, ""]]]
  WorkerInVpc: !Not [!Equals [!Join ["", !Ref WorkerSubnetIds], ""]]
  RotatesKey: !Equals [!Ref KeyRotation, "on"]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasDashboard: !Equals [!Ref Dashboard, "on"]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: !Ref ApiMemory
    Timeout: 28 # Under the gateway's 29 s, so that the function's own error is the one reported.
    LoggingConfig: {LogGroup: !Ref Logs}
    Environment:
      Variables:
        # Names only: what a function may read is decided by its role.
        AWS_LAMBDA_HTTP_IGNORE_STAGE_IN_PATH: "true"
        # Otherwise each short-lived thread keeps the memory that it has freed.
        MALLOC_ARENA_MAX: "1"
        MYELIN_STACK: !Ref AWS::StackName
        MYELIN_LOG: !Ref LogLevel
        MYELIN_TABLE: !Ref Table
        MYELIN_BUCKET: !Ref Bucket
        MYELIN_TURN_QUEUE: !Ref TurnQueue
        MYELIN_TAKEOVER_QUEUE: !Ref TakeoverQueue
        MYELIN_WATCHDOG_QUEUE: !Ref WatchdogQueue
        MYELIN_WEBHOOK_QUEUE: !Ref WebhookQueue
        MYELIN_KMS_KEY: !GetAtt Key.Arn
        MYELIN_ADMIN_SECRET: !Ref AdminSecret
        MYELIN_PROVIDER_SECRET: !Ref ProviderSecret
        MYELIN_SANDBOX: !Ref Sandbox

Resources:
  # ---- Data. It outlives the stack. ----

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: ord, AttributeType: "N"}
        - {AttributeName: due_shard, AttributeType: S}
        - {AttributeName: due_at, AttributeType: "N"}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      LocalSecondaryIndexes:
        - IndexName: ordered
          KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: ord, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema: [{AttributeName: due_shard, KeyType: HASH}, {AttributeName: due_at, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: {SSEEnabled: true}

  # Unversioned, so that deleting a session removes its bytes.
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      OwnershipControls: {Rules: [{ObjectOwnership: BucketOwnerEnforced}]}
      LifecycleConfiguration:
        Rules:
          - {Id: abandoned-uploads, Status: Enabled, Prefix: uploads/, ExpirationInDays: 1}
          - {Id: abandoned-parts, Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}
      # Pages of any origin use presigned URLs; the signature is the access control.
      CorsConfiguration:
        CorsRules:
          - AllowedOrigins: ["*"]
            AllowedMethods: [GET, HEAD, PUT]
            AllowedHeaders: ["*"]
            ExposedHeaders: [Content-Disposition, ETag]
            MaxAge: 3600

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  Key:
    Type: AWS::KMS::Key
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub Seals the MCP headers, webhook secrets, credentials and sandbox certificate authorities of ${AWS::StackName}.
      EnableKeyRotation: !If [RotatesKey, true, false]

  ProviderSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: A JSON object of model, target and collector keys, under the names that api_key_env, token_env and headers_env give.
      SecretString: "{}"

  AdminSecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: The admin key. To rotate it, put a new value of 32 characters or more.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  # ---- Queues. Standard ones: a message's group id, its project, turns on fair queuing. ----

  TurnQueue:
    Type: AWS::SQS::Queue
    Properties:
      # Lambda demands at least the worker's timeout. Recovery runs on leases and does not wait for this.
      VisibilityTimeout: 960
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 5}

  # Recovery has queues of its own, so that it never waits behind turns.
  TakeoverQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 960
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 5}

  WatchdogQueue:
    Type: AWS::SQS::Queue
    Properties:
      # Barely over the function's timeout: a turn goes unwatched for this long after a failed check.
      VisibilityTimeout: 30
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 5}

  WebhookQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 120
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 5}

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  # ---- The front door ----

  Api:
    Type: AWS::Serverless::Api
    Properties:
      Name: !Ref AWS::StackName
      StageName: live
      OpenApiVersion: 3.0.1
      # An edge-optimised API cuts a stream after 30 s of silence.
      EndpointConfiguration: {Type: REGIONAL}
      # Every body passes as bytes. The functions answer OPTIONS, so no mock integration suffers from it.
      BinaryMediaTypes: ["*~1*"]
      MethodSettings:
        - ResourcePath: /*
          HttpMethod: "*"
          ThrottlingRateLimit: !Ref RequestsPerSecond
          ThrottlingBurstLimit: !Ref RequestBurst
      # What the gateway refuses by itself has the same shape as what the functions refuse.
      GatewayResponses:
        THROTTLED:
          StatusCode: 429
          ResponseParameters:
            Headers: {Access-Control-Allow-Origin: "'*'", Retry-After: "'1'", X-Request-Id: context.requestId}
          ResponseTemplates:
            application/json: >-
              {"error": {"type": "rate_limited", "message": "The deployment is over its request rate. Try again shortly.",
              "details": {}, "request_id": "$context.requestId"}}
        REQUEST_TOO_LARGE:
          StatusCode: 413
          ResponseParameters:
            Headers: {Access-Control-Allow-Origin: "'*'", X-Request-Id: context.requestId}
          ResponseTemplates:
            application/json: >-
              {"error": {"type": "payload_too_large", "message": "The request is too large. Send big files through POST /v1/files/uploads.",
              "details": {"max_bytes": 4194304}, "request_id": "$context.requestId"}}
        DEFAULT_5XX:
          StatusCode: 503
          ResponseParameters:
            Headers: {Access-Control-Allow-Origin: "'*'", Retry-After: "'2'", X-Request-Id: context.requestId}
          ResponseTemplates:
            application/json: >-
              {"error": {"type": "unavailable", "message": "The function was at its concurrency limit or did not answer. Try again shortly.",
              "details": {}, "request_id": "$context.requestId"}}

  Domain:
    Type: AWS::ApiGateway::DomainName
    Condition: HasDomain
    Properties:
      DomainName: !Ref DomainName
      RegionalCertificateArn: !Ref CertificateArn
      EndpointConfiguration: {Types: [REGIONAL]}
      SecurityPolicy: TLS_1_2

  DomainMapping:
    Type: AWS::ApiGateway::BasePathMapping
    Condition: HasDomain
    Properties: {DomainName: !Ref Domain, RestApiId: !Ref Api, Stage: !Ref Api.Stage}

  DomainRecord:
    Type: AWS::Route53::RecordSet
    Condition: HasDomainRecord
    Properties:
      HostedZoneId: !Ref HostedZoneId
      Name: !Ref DomainName
      Type: A
      AliasTarget: {DNSName: !GetAtt Domain.RegionalDomainName, HostedZoneId: !GetAtt Domain.RegionalHostedZoneId}

  JobsFunctionUrl:
    Type: AWS::Lambda::Url
    Condition: HasJobsUrl
    Properties: {TargetFunctionArn: !GetAtt JobsFunction.Arn, AuthType: NONE, InvokeMode: RESPONSE_STREAM}

  # A public Function URL needs both permissions. The function checks the bearer key.
  JobsFunctionUrlAccess:
    Type: AWS::Lambda::Permission
    Condition: HasJobsUrl
    Properties: {FunctionName: !Ref JobsFunction, Action: lambda:InvokeFunctionUrl, Principal: "*", FunctionUrlAuthType: NONE}

  JobsFunctionUrlInvoke:
    Type: AWS::Lambda::Permission
    Condition: HasJobsUrl
    Properties: {FunctionName: !Ref JobsFunction, Action: lambda:InvokeFunction, Principal: "*", InvokedViaFunctionUrl: true}

  # ---- Functions ----
  # The gateway allows one variable among siblings, and a resource without methods answers 403 by itself.
  # So every level of a path is listed, and the streams' parents name {session_id} instead of {proxy+}.

  SessionsFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-sessions
      Role: !GetAtt SessionsRole.Arn
      # CPU grows with memory, and a process's first message pays for a TLS handshake with SQS.
      MemorySize: !Ref SessionsMemory
      Events:
        List: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: /v1/sessions}}
        One: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/v1/sessions/{session_id}"}}
        Below: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/v1/sessions/{session_id}/{proxy+}"}}
        Messages: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/v1/sessions/{session_id}/messages"}}
        BelowMessages: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/v1/sessions/{session_id}/messages/{proxy+}"}}
        ToolResults: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/v1/sessions/{session_id}/tool_results"}}
        BelowToolResults: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/v1/sessions/{session_id}/tool_results/{proxy+}"}}
        Approvals: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/v1/sessions/{session_id}/approvals"}}
        BelowApprovals: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/v1/sessions/{session_id}/approvals/{proxy+}"}}

  # A buffered reply holds 6 MB, and one event can be larger. It is apart from the streams, whose cap must not stop it.
  HistoryFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-history
      Role: !GetAtt HistoryRole.Arn
      MemorySize: !Ref SessionsMemory
      Events:
        History:
          Type: Api
          Properties:
            {RestApiId: !Ref Api, Method: ANY, Path: "/v1/sessions/{session_id}/events", ResponseTransferMode: RESPONSE_STREAM}

  StreamFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-stream
      Role: !GetAtt StreamRole.Arn
      MemorySize: !Ref StreamMemory
      Timeout: 900
      ReservedConcurrentExecutions: !If [CapsStreams, !Ref StreamConcurrency, !Ref AWS::NoValue]
      Events:
        Stream:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /v1/sessions/{session_id}/events/stream
            # SAM's spelling. The gateway's own, STREAM, passes lint and gives a buffered integration.
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000

  # A worker behind the gateway: keep its size, network and variables the same as WorkerFunction's.
  # This binary streams every reply, so every route to it must stream.
  LiveFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-live
      Role: !GetAtt WorkerRole.Arn
      MemorySize: !Ref WorkerMemory
      Timeout: 900
      EphemeralStorage: {Size: 5120}
      ReservedConcurrentExecutions: !If [CapsLive, !Ref LiveConcurrency, !Ref AWS::NoValue]
      VpcConfig: !If
        - WorkerInVpc
        - {SubnetIds: !Ref WorkerSubnetIds, SecurityGroupIds: !Ref WorkerSecurityGroupIds}
        - !Ref AWS::NoValue
      Environment:
        Variables:
          # Without a cap, turns that outlive their clients could take the concurrency that a cancel needs.
          MYELIN_LIVE_TURNS: !If [CapsLive, "on", "off"]
          MYELIN_SANDBOX_PACKAGES: !Ref SandboxPackages
          MYELIN_MICROVM_IMAGE: !If [HasSandbox, !Ref SandboxImage, !Ref AWS::NoValue]
          MYELIN_MICROVM_IDLE_MINUTES: !Ref SandboxIdleMinutes
          MYELIN_MICROVM_SUSPENDED_MINUTES: !Ref SandboxSuspendedMinutes
          MYELIN_MICROVM_EGRESS: !If [HasSandbox, !Ref SandboxEgress, !Ref AWS::NoValue]
          MYELIN_MICROVM_INGRESS: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:aws:network-connector:aws-network-connector:HTTP_INGRESS
      Events:
        Messages:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /v1/sessions/{session_id}/messages/stream
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        ToolResults:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /v1/sessions/{session_id}/tool_results/stream
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        Approvals:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /v1/sessions/{session_id}/approvals/stream
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        Chat:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /jobs/agent_chat
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        ChatEvents:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /jobs/agent_chat/events
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        UseChat:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /ai-sdk/chat
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        UseChatResume:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /ai-sdk/chat/{chat_id}/stream
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        Responses:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /openai/v1/responses
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        Response:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /openai/v1/responses/{response_id}
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        ManagedStream:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /anthropic/v1/sessions/{session_id}/events/stream
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000

  # Other people's protocols, but for the routes above that run or follow turns.
  # This binary streams every reply, since a page of history can be large. So every route to it must stream.
  AdaptersFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-adapters
      Role: !GetAtt AdaptersRole.Arn
      MemorySize: !Ref SessionsMemory
      Events:
        AiSdk: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/ai-sdk", ResponseTransferMode: RESPONSE_STREAM}}
        BelowAiSdk: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/ai-sdk/{proxy+}", ResponseTransferMode: RESPONSE_STREAM}}
        Chat: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/ai-sdk/chat/{chat_id}", ResponseTransferMode: RESPONSE_STREAM}}
        BelowChat: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/ai-sdk/chat/{chat_id}/{proxy+}", ResponseTransferMode: RESPONSE_STREAM}}
        OpenAi: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/openai", ResponseTransferMode: RESPONSE_STREAM}}
        BelowOpenAi: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/openai/{proxy+}", ResponseTransferMode: RESPONSE_STREAM}}
        OpenAiVersion: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/openai/v1", ResponseTransferMode: RESPONSE_STREAM}}
        BelowOpenAiVersion: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/openai/v1/{proxy+}", ResponseTransferMode: RESPONSE_STREAM}}
        BelowResponse: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/openai/v1/responses/{response_id}/{proxy+}", ResponseTransferMode: RESPONSE_STREAM}}
        Anthropic: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/anthropic", ResponseTransferMode: RESPONSE_STREAM}}
        BelowAnthropic: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/anthropic/{proxy+}", ResponseTransferMode: RESPONSE_STREAM}}
        AnthropicVersion: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/anthropic/v1", ResponseTransferMode: RESPONSE_STREAM}}
        BelowAnthropicVersion: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/anthropic/v1/{proxy+}", ResponseTransferMode: RESPONSE_STREAM}}
        Sessions: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/anthropic/v1/sessions", ResponseTransferMode: RESPONSE_STREAM}}
        Session: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/anthropic/v1/sessions/{session_id}", ResponseTransferMode: RESPONSE_STREAM}}
        BelowSession: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/anthropic/v1/sessions/{session_id}/{proxy+}", ResponseTransferMode: RESPONSE_STREAM}}
        SessionEvents: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/anthropic/v1/sessions/{session_id}/events", ResponseTransferMode: RESPONSE_STREAM}}

  ResourcesFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-resources
      Role: !GetAtt ResourcesRole.Arn
      Events:
        Root: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: /}}
        Unknown: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/{proxy+}"}}
        Version: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: /v1}}
        Below: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/v1/{proxy+}"}}

  AdminFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-admin
      Role: !GetAtt AdminRole.Arn
      Events:
        Root: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: /v1/admin}}
        Below: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/v1/admin/{proxy+}"}}

  # This binary streams every reply, so every route to it must stream.
  JobsFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-jobs
      Role: !GetAtt JobsRole.Arn
      # A session's whole history is gathered there.
      EphemeralStorage: {Size: 5120}
      Timeout: 900
      ReservedConcurrentExecutions: !If [CapsJobs, !Ref JobsConcurrency, !Ref AWS::NoValue]
      Events:
        List:
          Type: Api
          Properties:
            {RestApiId: !Ref Api, Method: ANY, Path: /jobs, ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        Below:
          Type: Api
          Properties:
            {RestApiId: !Ref Api, Method: ANY, Path: "/jobs/{proxy+}", ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}
        BelowChat:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /jobs/agent_chat/{proxy+}
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        BelowChatEvents:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: ANY
            Path: /jobs/agent_chat/events/{proxy+}
            ResponseTransferMode: RESPONSE_STREAM
            TimeoutInMillis: 900000
        Health:
          Type: Api
          Properties:
            {RestApiId: !Ref Api, Method: ANY, Path: /health, ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 900000}

  ConsoleFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-console
      Role: !GetAtt ConsoleRole.Arn
      MemorySize: 128
      Environment:
        Variables:
          MYELIN_OBJECT_ORIGIN: !Sub https://${Bucket.RegionalDomainName}
      Events:
        Root: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: /console}}
        Below: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/console/{proxy+}"}}

  WorkerFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-worker
      Role: !GetAtt WorkerRole.Arn
      # It mostly waits for a model, and is billed by its size for as long as a turn runs.
      MemorySize: !Ref WorkerMemory
      Timeout: 900
      # A save of the largest workspace spools up to 4,864 MiB, and a delivery beside it 100.
      EphemeralStorage: {Size: 5120}
      # Hand-offs re-enqueue, and Lambda would cut the chain at 16. limits.max_handoffs is the cap.
      RecursiveLoop: Allow
      VpcConfig: !If
        - WorkerInVpc
        - {SubnetIds: !Ref WorkerSubnetIds, SecurityGroupIds: !Ref WorkerSecurityGroupIds}
        - !Ref AWS::NoValue
      Environment:
        Variables:
          MYELIN_SANDBOX_PACKAGES: !Ref SandboxPackages
          MYELIN_MICROVM_IMAGE: !If [HasSandbox, !Ref SandboxImage, !Ref AWS::NoValue]
          MYELIN_MICROVM_IDLE_MINUTES: !Ref SandboxIdleMinutes
          MYELIN_MICROVM_SUSPENDED_MINUTES: !Ref SandboxSuspendedMinutes
          MYELIN_MICROVM_EGRESS: !If [HasSandbox, !Ref SandboxEgress, !Ref AWS::NoValue]
          MYELIN_MICROVM_INGRESS: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:aws:network-connector:aws-network-connector:HTTP_INGRESS
      Events:
        Turns:
          Type: SQS
          Properties:
            Queue: !GetAtt TurnQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref WorkerConcurrency}
        # Each mapping has its own maximum. A reservation for this function would have to cover their sum.
        Takeovers:
          Type: SQS
          Properties:
            Queue: !GetAtt TakeoverQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref TakeoverConcurrency}

  WatchdogFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-watchdog
      Role: !GetAtt WatchdogRole.Arn
      MemorySize: !Ref BackgroundMemory
      # A watchdog sends itself again for as long as its turn is open.
      RecursiveLoop: Allow
      Events:
        Checks:
          Type: SQS
          Properties:
            Queue: !GetAtt WatchdogQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref WatchdogConcurrency}

  WebhooksFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-webhooks
      Role: !GetAtt WebhooksRole.Arn
      MemorySize: !Ref BackgroundMemory
      Timeout: 60
      # A retry re-enqueues; the retry schedule is the cap.
      RecursiveLoop: Allow
      Events:
        Deliveries:
          Type: SQS
          Properties:
            Queue: !GetAtt WebhookQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !Ref WebhookConcurrency}

  SweeperFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/myelin-sweeper
      Role: !GetAtt SweeperRole.Arn
      MemorySize: !Ref BackgroundMemory
      Timeout: 55
      # The next run is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EveryMinute: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}

  # ---- Roles. The LocalStack set-up enforces these, so a missing action fails the tests. ----
  # A transaction needs the action of each of its items. Without s3:ListBucket, a missing key is a 403.

  WriteLogs:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt Logs.Arn}]

  SessionsRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: sessions
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                  - dynamodb:BatchWriteItem
                Resource: !GetAtt Table.Arn
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/ordered"}
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub "${Bucket.Arn}/sessions/*"
              # To tell an image or a PDF by its first bytes.
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/files/*"}
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt TurnQueue.Arn, !GetAtt WatchdogQueue.Arn, !GetAtt WebhookQueue.Arn]

  AdaptersRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: adapters
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                  - dynamodb:BatchWriteItem
                Resource: !GetAtt Table.Arn
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/ordered"}
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: [!Sub "${Bucket.Arn}/sessions/*", !Sub "${Bucket.Arn}/files/*"]
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt TurnQueue.Arn, !GetAtt WatchdogQueue.Arn, !GetAtt WebhookQueue.Arn]

  HistoryRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: history
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: dynamodb:GetItem, Resource: !GetAtt Table.Arn}
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/ordered"}
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/sessions/*"}
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}

  StreamRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: stream
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/sessions/*"}
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}

  ResourcesRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: resources
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                Resource: !GetAtt Table.Arn
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/ordered"}
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: [!Sub "${Bucket.Arn}/files/*", !Sub "${Bucket.Arn}/uploads/*"]
              - {Effect: Allow, Action: [s3:PutObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/skills/*"}
              # Running a schedule by hand sends a message. An erasure is queued for a worker.
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/sessions/*"}
              - {Effect: Allow, Action: sqs:SendMessage, Resource: [!GetAtt TurnQueue.Arn, !GetAtt WatchdogQueue.Arn]}
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
              - {Effect: Allow, Action: kms:GenerateDataKey, Resource: !GetAtt Key.Arn}

  AdminRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: admin
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/ordered"}
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref AdminSecret}

  JobsRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: jobs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                  - dynamodb:BatchWriteItem
                Resource: !GetAtt Table.Arn
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/ordered"}
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub "${Bucket.Arn}/sessions/*"
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt TurnQueue.Arn, !GetAtt WatchdogQueue.Arn, !GetAtt WebhookQueue.Arn]
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref ProviderSecret}

  ConsoleRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]

  # Also LiveFunction's.
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                  - dynamodb:BatchWriteItem
                Resource: !GetAtt Table.Arn
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/ordered"}
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: [!Sub "${Bucket.Arn}/sessions/*", !Sub "${Bucket.Arn}/files/*"]
              # Erasing a user reaches their unfinished uploads.
              - {Effect: Allow, Action: s3:DeleteObject, Resource: !Sub "${Bucket.Arn}/uploads/*"}
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/skills/*"}
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt TurnQueue.Arn, !GetAtt WatchdogQueue.Arn, !GetAtt WebhookQueue.Arn]
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: [!GetAtt TurnQueue.Arn, !GetAtt TakeoverQueue.Arn]
              # It seals each sandbox's certificate authority, for the next worker.
              - {Effect: Allow, Action: [kms:Decrypt, kms:GenerateDataKey], Resource: !GetAtt Key.Arn}
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref ProviderSecret}
              # Bedrock routes an inference profile to the model in any of its regions.
              - Effect: Allow
                Action: [bedrock:InvokeModel, bedrock:InvokeModelWithResponseStream]
                Resource:
                  - !Sub arn:${AWS::Partition}:bedrock:*::foundation-model/*
                  - !Sub arn:${AWS::Partition}:bedrock:*:${AWS::AccountId}:inference-profile/*
                  - !Sub arn:${AWS::Partition}:bedrock:*:${AWS::AccountId}:application-inference-profile/*
                  - !Sub arn:${AWS::Partition}:bedrock:*:${AWS::AccountId}:project/default
              - Effect: Allow
                Action: bedrock:GetInferenceProfile
                Resource:
                  - !Sub arn:${AWS::Partition}:bedrock:*:${AWS::AccountId}:inference-profile/*
                  - !Sub arn:${AWS::Partition}:bedrock:*:${AWS::AccountId}:application-inference-profile/*
              - Effect: Allow
                Action: bedrock-mantle:CreateInference
                Resource: !Sub arn:${AWS::Partition}:bedrock-mantle:*:${AWS::AccountId}:project/*
              # No iam:PassRole, so a MicroVM cannot be given credentials.
              - !If
                - HasSandbox
                - Effect: Allow
                  Action: [lambda:RunMicrovm, lambda:GetMicrovm, lambda:CreateMicrovmAuthToken, lambda:TerminateMicrovm]
                  Resource: !Ref SandboxImage
                - !Ref AWS::NoValue
              # IAM lists no resource type for this action, so the internet connector is denied by name instead.
              - !If [HasSandbox, {Effect: Allow, Action: lambda:PassNetworkConnector, Resource: "*"}, !Ref AWS::NoValue]
              - Effect: Deny
                Action: lambda:PassNetworkConnector
                Resource: !Sub arn:${AWS::Partition}:lambda:*:aws:network-connector:aws-network-connector:INTERNET_EGRESS
              - !If
                - WorkerInVpc
                - Effect: Allow
                  Action:
                    - ec2:CreateNetworkInterface
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:DeleteNetworkInterface
                    - ec2:AssignPrivateIpAddresses
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*"
                  # For Lambda's own use: a call from the function's code carries this key.
                  Condition: {"Null": {lambda:SourceFunctionArn: "true"}}
                - !Ref AWS::NoValue

  WatchdogRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: watchdog
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/ordered"}
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/sessions/*"}
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
              - Effect: Allow
                Action: sqs:SendMessage
                Resource:
                  [!GetAtt TurnQueue.Arn, !GetAtt TakeoverQueue.Arn, !GetAtt WatchdogQueue.Arn, !GetAtt WebhookQueue.Arn]
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt WatchdogQueue.Arn

  WebhooksRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: webhooks
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
              - {Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}/index/ordered"}
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/sessions/*"}
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
              - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt WebhookQueue.Arn}
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt WebhookQueue.Arn
              - {Effect: Allow, Action: kms:Decrypt, Resource: !GetAtt Key.Arn}
              # For the trace collector's headers.
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref ProviderSecret}

  SweeperRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: sweeper
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                  - dynamodb:BatchWriteItem
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: dynamodb:Query
                Resource: [!Sub "${Table.Arn}/index/ordered", !Sub "${Table.Arn}/index/due"]
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub "${Bucket.Arn}/sessions/*"
              # Objects whose record was never committed, and files past their retention.
              - Effect: Allow
                Action: s3:DeleteObject
                Resource: [!Sub "${Bucket.Arn}/files/*", !Sub "${Bucket.Arn}/skills/*"]
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt TurnQueue.Arn, !GetAtt WatchdogQueue.Arn, !GetAtt WebhookQueue.Arn]

  # ---- The sandbox ----
  # A MicroVM has the internet unless it is given a connector. This one leads into a VPC with no gateway,
  # no resolver and no egress rule that matches anything. Allowed hosts are reached through the worker instead.

  SandboxVpc:
    Type: AWS::EC2::VPC
    Condition: HasSandbox
    Properties:
      CidrBlock: 10.254.0.0/20
      # Security groups do not filter the VPC's resolver, which would carry data out in names.
      EnableDnsSupport: false
      EnableDnsHostnames: false
      Tags: [{Key: Name, Value: !Sub "${AWS::StackName}-sandbox"}]

  SandboxSubnetA:
    Type: AWS::EC2::Subnet
    Condition: HasSandbox
    Properties: {VpcId: !Ref SandboxVpc, CidrBlock: 10.254.0.0/21, AvailabilityZoneId: !Select [0, !Ref SandboxZoneIds]}

  SandboxSubnetB:
    Type: AWS::EC2::Subnet
    Condition: HasSandbox
    Properties: {VpcId: !Ref SandboxVpc, CidrBlock: 10.254.8.0/21, AvailabilityZoneId: !Select [1, !Ref SandboxZoneIds]}

  SandboxSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Condition: HasSandbox
    Properties:
      GroupDescription: No traffic in or out.
      VpcId: !Ref SandboxVpc
      # A group with no egress rule gets one that allows everything.
      SecurityGroupEgress: [{IpProtocol: "-1", CidrIp: 127.0.0.1/32}]

  SandboxEgress:
    Type: AWS::Serverless::NetworkConnector
    Condition: HasSandbox
    # The build gives the connector's new role time to spread, and a failed build leaves no connector to delete.
    DependsOn: SandboxImage
    Properties:
      VpcConfig:
        SubnetIds: [!Ref SandboxSubnetA, !Ref SandboxSubnetB]
        SecurityGroupIds: [!GetAtt SandboxSecurityGroup.GroupId]
        NetworkProtocol: IPv4

  SandboxImage:
    Type: AWS::Serverless::MicrovmImage
    Condition: HasSandbox
    Properties:
      Name: !Sub ${AWS::StackName}-sandbox
      Description: Myelin's guest server and data tools.
      CodeUri: !Ref SandboxImageUri
      BaseImageArn: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:aws:microvm-image:al2023-1
      BaseImageVersion: !Ref SandboxBaseVersion
      BuildRoleArn: !GetAtt SandboxBuildRole.Arn
      CpuConfigurations: [{Architecture: ARM_64}]
      Resources: [{MinimumMemoryInMiB: !Ref SandboxMemory}]
      # The deploy script prints the end of this stream when a build fails.
      Logging: {CloudWatch: {LogGroup: !Ref Logs, LogStream: sandbox-build}}
      # For the build alone, which installs packages. Each launch names its own connector.
      EgressNetworkConnectors:
        - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:aws:network-connector:aws-network-connector:INTERNET_EGRESS
      Hooks:
        Port: 8080
        # Lambda prefetches for every launch the pages that the validate hook touches.
        MicrovmImageHooks: {Ready: ENABLED, ReadyTimeoutInSeconds: 120, Validate: ENABLED, ValidateTimeoutInSeconds: 300}
        MicrovmHooks: {Run: ENABLED, RunTimeoutInSeconds: 30}

  SandboxBuildRole:
    Type: AWS::IAM::Role
    Condition: HasSandbox
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: [sts:AssumeRole, sts:TagSession]}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: build
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # The whole folder, since a policy that named each new zip might not have spread when its build began.
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${Name}/sandbox/*", {Name: !Select [2, !Split [/, !Ref SandboxImageUri]]}]
              - {Effect: Allow, Action: logs:CreateLogGroup, Resource: !GetAtt Logs.Arn}

  # ---- Operations ----

  # One group for every function, so that one query follows a request into its turn.
  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /myelin/${AWS::StackName}
      RetentionInDays: !Ref LogRetentionDays

  Alarms:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: {TopicArn: !Ref Alarms, Protocol: email, Endpoint: !Ref AlarmEmail}

  DeadLetterAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A queue message failed five times. See docs/operating.md.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  # A message's age would count the time that its turn runs, so this watches those that nobody has taken.
  BacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Turns have been waiting for a worker for five minutes. See docs/operating.md.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt TurnQueue.QueueName}]
      Statistic: Minimum
      Period: 60
      EvaluationPeriods: 5
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  TakeoverBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Turns that lost their worker have been waiting for another for three minutes. See docs/operating.md.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt TakeoverQueue.QueueName}]
      Statistic: Minimum
      Period: 60
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  WatchdogBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Watchdogs have been overdue for three minutes, so lost workers go unnoticed. See docs/operating.md.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt WatchdogQueue.QueueName}]
      Statistic: Minimum
      Period: 60
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  WebhookBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Webhooks or traces have been waiting to be sent for ten minutes. See docs/operating.md.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt WebhookQueue.QueueName}]
      Statistic: Minimum
      Period: 60
      EvaluationPeriods: 10
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  ApiErrorAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The API answered 5xx ten times in five minutes. See docs/operating.md.
      Namespace: AWS/ApiGateway
      MetricName: 5XXError
      Dimensions: [{Name: ApiName, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 10
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  FailedTurnAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Five turns failed in five minutes. See docs/operating.md.
      Namespace: Myelin
      MetricName: TurnsFailed
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  WorkerErrorAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Three workers crashed or timed out in five minutes. See docs/operating.md.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref WorkerFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  # A live turn has answered 200 by the time that it dies, so the gateway counts no error.
  LiveErrorAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Three live turns crashed or timed out in five minutes. See docs/operating.md.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref LiveFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  # Of the whole region, whose functions share one quota. An alarm is billed for each metric that it reads.
  ThrottleAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda has been throttling functions in this region for ten minutes. See docs/operating.md.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  SweeperAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No sweep has succeeded for fifteen minutes. See docs/operating.md.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref SweeperFunction}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      # A sweeper that is throttled, or never invoked, reports no errors, and fires no schedules either.
      TreatMissingData: breaching
      AlarmActions: [!Ref Alarms]

  Overview:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Turns", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["Myelin", "TurnsCompleted", "Stack", "${AWS::StackName}"],
            ["Myelin", "TurnsCancelled", "Stack", "${AWS::StackName}"],
            ["Myelin", "TurnsFailed", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Latency, p95", "region": "${AWS::Region}", "stat": "p95", "metrics": [
            ["Myelin", "QueueWaitMs", "Stack", "${AWS::StackName}"],
            ["Myelin", "FirstTokenMs", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Tokens", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["Myelin", "InputTokens", "Stack", "${AWS::StackName}"],
            ["Myelin", "OutputTokens", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Recoveries", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["Myelin", "ModelRetries", "Stack", "${AWS::StackName}"],
            ["Myelin", "Takeovers", "Stack", "${AWS::StackName}"],
            ["Myelin", "WebhookFailures", "Stack", "${AWS::StackName}"],
            ["Myelin", "TraceFailures", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Requests", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/ApiGateway", "Count", "ApiName", "${AWS::StackName}"],
            ["AWS/ApiGateway", "4XXError", "ApiName", "${AWS::StackName}"],
            ["AWS/ApiGateway", "5XXError", "ApiName", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Concurrency", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${WorkerFunction}"],
            ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${LiveFunction}"],
            ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${StreamFunction}"],
            ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${JobsFunction}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Throttles", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/Lambda", "Throttles", "FunctionName", "${SessionsFunction}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${HistoryFunction}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${AdaptersFunction}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${SweeperFunction}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${WorkerFunction}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${LiveFunction}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${WatchdogFunction}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${StreamFunction}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${JobsFunction}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Function errors", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/Lambda", "Errors", "FunctionName", "${SessionsFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${HistoryFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${AdaptersFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${WorkerFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${LiveFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${WatchdogFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${WebhooksFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${SweeperFunction}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Waiting messages", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${TurnQueue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${TakeoverQueue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${WatchdogQueue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${WebhookQueue.QueueName}"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetters.QueueName}"]]}}
        ]}

Outputs:
  ApiUrl:
    Description: The base URL. The API is at /v1 and the console at /console/. Other protocols are at /jobs, /openai, /anthropic and /ai-sdk.
    Value: !If [HasDomain, !Sub "https://${DomainName}", !Sub "https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live"]
  GatewayUrl:
    Description: The gateway's own URL, which works before a custom domain's DNS does.
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live
  JobsUrl:
    Condition: HasJobsUrl
    Description: The Jobs API without a path prefix.
    Value: !GetAtt JobsFunctionUrl.FunctionUrl
  DomainTarget:
    Condition: HasDomain
    Description: What DomainName must point to.
    Value: !GetAtt Domain.RegionalDomainName
  AdminSecretArn: {Description: The admin key., Value: !Ref AdminSecret}
  ProviderSecretArn: {Description: The model providers' keys., Value: !Ref ProviderSecret}
  TableName: {Description: Kept when the stack is deleted., Value: !Ref Table}
  BucketName: {Description: Kept when the stack is deleted., Value: !Ref Bucket}
  KeyArn: {Description: Kept when the stack is deleted., Value: !GetAtt Key.Arn}
  DeadLetterQueueUrl: {Description: Messages that failed five times., Value: !Ref DeadLetters}
  AlarmTopicArn: {Description: Subscribe to it for alarms., Value: !Ref Alarms}
  LogGroupName: {Description: The logs of every function., Value: !Ref Logs}
